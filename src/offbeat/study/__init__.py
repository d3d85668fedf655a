"""Many runs on Dask, with what they have in common computed once."""
