"""Asynchronous jobs. DBOS queues and executes them; their files are in a directory or an object store."""
