# Tests that need more than `make test` has: a Spark Connect server, and older libraries.
