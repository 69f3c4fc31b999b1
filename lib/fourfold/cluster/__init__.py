"""Everything that talks to Spark itself: the session, tasks, broadcasts and file systems."""
