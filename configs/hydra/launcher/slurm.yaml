# One Slurm job per run. A job that is pre-empted or out of time is queued again, and resumes.
defaults: [submitit_slurm, _self_]
name: mdjl
cpus_per_task: 4
mem_gb: 16
timeout_min: 240
max_num_timeout: 20
array_parallelism: 64
