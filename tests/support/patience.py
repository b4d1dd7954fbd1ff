"""How long a test waits for an answer, a process or a job."""

from support.server import wait_until

# Seconds. It only ends a test that hangs, so it is far beyond what a busy machine needs.
PATIENCE = 600


def ended_job(server, job_id):
    """A job once it has ended. Jobs have the lowest priority, so one `wait` may not be enough."""

    def job():
        return server.get(f"/jobs/{job_id}", wait=60).json()

    wait_until(lambda: job()["state"] not in ("queued", "running"))
    return job()
