"""A search of several trees, led by the server that the client happened to reach.

`splitting` cuts it into parts, each for one tree's server or for ripgrep, and `reach` says which
trees the walk of a folder enters. `leader` starts a run from `runs` for each part, and `joining`
merges their outputs.
"""
