# A GPU if there is one.
name: auto
