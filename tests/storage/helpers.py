import json
import random
import sqlite3
from contextlib import closing


def import_history(cli, *, sessions=6, messages=10, size=2000, year=2020):
    """Conversations s0, s1... whose messages begin "word-S-M"."""
    rng = random.Random(1)
    lines = [
        {
            "session": f"s{session}",
            "id": f"{session}-{number}",
            "role": ("user", "assistant")[number % 2],
            "content": f"word-{session}-{number} {rng.randbytes(size // 2).hex()}",
            "timestamp": f"{year}-01-01T00:{number:02}:00+00:00",
        }
        for session in range(sessions)
        for number in range(messages)
    ]
    cli("sessions", "import", "-", stdin="\n".join(map(json.dumps, lines)))


def exported(cli):
    return [json.loads(line)["content"] for line in cli("sessions", "export").splitlines()]


def query(file, sql, *params):
    with closing(sqlite3.connect(file)) as database, database:
        return database.execute(sql, params).fetchall()


def size_of(folder):
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())
