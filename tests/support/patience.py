"""How long a test waits for an answer, a process or a job."""

# Seconds. It only ends a test that hangs, so it is far beyond what a busy machine needs.
PATIENCE = 600
