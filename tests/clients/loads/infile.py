"""A new table, and loads of files into it."""

import uuid

from .loading import load

KEY_AND_TEXT = "k INT, v VARCHAR(100)"


class Target:
    def __init__(self, session, columns=KEY_AND_TEXT, model=""):
        self.session, self.name = session, f"t{uuid.uuid4().hex}"
        session.run(f"CREATE TABLE {self.name} ({columns}) ENGINE = OLAP {model}")

    def job(self, paths, clauses="", *, broker="", properties=""):
        """The row of SHOW LOAD, once the job has ended."""
        listed = ", ".join(f"'{path}'" for path in (paths if isinstance(paths, list) else [paths]))
        source = f"DATA INFILE ({listed}) INTO TABLE {self.name} {clauses}"
        tail = f"{broker and f'({broker})'} {properties and f'PROPERTIES ({properties})'}"
        return load(self.session, f"LOAD LABEL l{uuid.uuid4().hex} ({source}) WITH BROKER {tail}")

    def loaded(self, *arguments, **options):
        """All of the table's rows, after a load that must finish."""
        self.fill(*arguments, **options)
        return self.rows()

    def fill(self, *arguments, **options):
        job = self.job(*arguments, **options)
        assert job["State"] == "FINISHED", job["ErrorMsg"]
        return job

    def failure(self, *arguments, **options):
        """All that is said of a load that must be cancelled, and leave the table as it was."""
        before, job = self.rows(), self.job(*arguments, **options)
        assert job["State"] == "CANCELLED"
        assert self.rows() == before
        return f"{job['ErrorMsg']}\n{self.rejections(job)}"

    def rejections(self, job):
        logs = f"information_schema.load_tracking_logs WHERE job_id = {job['JobId']}"
        return "\n".join(
            log or "" for (log,) in self.session.rows(f"SELECT tracking_log FROM {logs}")
        )

    def rows(self, items="*"):
        return self.session.rows(f"SELECT {items} FROM {self.name} ORDER BY 1")


def saved(path, contents):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(contents.encode() if isinstance(contents, str) else contents)
    return path
