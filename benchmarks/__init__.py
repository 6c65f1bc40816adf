"""spoxlite beside its peers. Run `make bench`, or `make bench CASES="tables nodes"`."""
