"""What gpuctl reads from stores, in a form that a later release can be held to."""

import hashlib

from harness import query_file

RELEASED_TRACES = ("session.db", "merged.db")
# A released state directory grows older, and must not be emptied for that.
AGELESS = "[storage]\nmax_age = 36500d\nwindow_age = 36500d\nsummary_age = 36500d\n"
ALL_HISTORY = ("--history", "--since", "2020-01-01")
# Without uid, which the tests change to that of whoever runs them.
VIEWS = """SELECT m.name, group_concat('"' || c.name || '"') FROM sqlite_master m,
    pragma_table_info(m.name) c WHERE m.type = 'view' AND c.name != 'uid' GROUP BY 1"""


def queries_of(store):
    """For all that its views hold, with the columns named, since later releases may have more."""
    return [f"SELECT {columns} FROM {view}" for view, columns in query_file(store, VIEWS)]


def answers(node, queries, *words):
    def digest(rows):
        return f"{len(rows)} rows, {hashlib.sha256(repr(rows).encode()).hexdigest()[:16]}"

    return {query: digest(sorted(map(repr, node.sql(query, *words)))) for query in queries}


def catalogue(node):
    columns = ("id", "state", "origin", "job", "command", "start_ns")
    sessions = [[row[column] for column in columns] for row in node.listing("sessions", "--all")]
    rules = [[row["name"], row["settings"]] for row in node.listing("watch", "rules")]
    return {"sessions": sessions, "rules": rules}
