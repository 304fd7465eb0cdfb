# One Cox network per view on mRMR features; their scores are averaged.
name: mdnnmd
