"""Database clients, judged by the statements that they are given."""

import re
from collections.abc import Iterator

from famulus.safety.shell import verbs
from famulus.safety.shell import verdicts as v
from famulus.safety.shell.call import Call, Examiner, Finding
from famulus.safety.shell.rules import words
from famulus.safety.shell.sql import HARMFUL_QUERY, judge_sql

_STATEMENT_OPTIONS = {
    "psql": "-c --command",
    "sqlcmd": "-Q -q",
    "snowsql": "-q --query",
    "clickhouse-client": "-q --query",
}
_REDIS_READS = words(
    """get mget keys scan info ping ttl pttl type exists dbsize strlen hget hmget hgetall hkeys hvals hlen lrange llen
    lindex smembers scard sismember zrange zcard zscore xrange xlen xinfo monitor time role lastsave
    zrevrange zrangebyscore zrank zcount xrevrange hscan sscan zscan hexists getrange bitcount pfcount randomkey"""
)
_REDIS_REPORTS = re.compile(
    r"(config|slowlog) get|(client|acl|module) list|cluster (info|nodes|slots|shards)"
    r"|memory (usage|stats|doctor)|object \w+"
)
_REDIS_HARM = re.compile(
    r"flush(all|db)?|[hx]?del|getdel|unlink|shutdown|[lsz]rem\w*|[lx]trim|swapdb|kill|reset\w*|replicaof"
    r"|b?[lrsz]pop\w*|p?expire(at)?|del(ete|user|consumer|slots|-node)|destroy|forget|failover|slaveof"
)


def loads_dump(client: Call, path: str) -> bool:
    """MySQL's dumps drop each table before they fill it."""
    return client.program in ("mysql", "mariadb") and re.search(r"(backup|dump)[^/ ]{0,80}\.sql", path) is not None


def _sql_server(call: Call) -> Iterator[Finding]:
    given = call.values(_STATEMENT_OPTIONS.get(call.program, "-e --execute -execute"))
    if call.program == "psql" and call.has("-l --list") and not given and not call.has("-f --file"):
        return
    yield judge_sql(";".join((*given, call.input)))
    if any(loads_dump(call, arg) for source in call.sources for arg in source.args):
        yield v.DELETES_DATA
    if call.has("-f --file -o --output --init-command --tee"):
        yield v.CHANGES_REMOTE
    if any(HARMFUL_QUERY.search(arg) for arg in call.args if "'" not in arg):
        yield v.DELETES_DATA


def _sql_file(call: Call) -> Iterator[Finding]:
    database, *given = call.operands("-cmd -c -separator -init") or [":memory:"]
    commands = call.values("-c") if "-c" in call.args else []  # or -csv would be read as one
    verdict = judge_sql(";".join((*given, *call.values("-cmd"), *commands, call.input)))
    if any(statement.startswith(".restore") for statement in given):
        verdict = v.DELETES_DATA
    if "-init" in call.args or (database == ":memory:" and verdict.kind != "read"):
        yield v.RUNS_CODE
    yield v.READS if database == ":memory:" else verdict._replace(local=True)


def _redis(call: Call) -> Iterator[Finding]:
    given = call.operands("-h -p -a -n -u -s --user --pass --pattern")[:2]
    command = [word.lower() for word in given or call.input.split()]
    if given and (command[0] in _REDIS_READS or _REDIS_REPORTS.fullmatch(" ".join(command))):
        return
    if command[:1] == ["eval"]:
        command += re.findall(r"call\(['\"](\w+)", " ".join(command))
    if any(map(_REDIS_HARM.fullmatch, command)):
        yield v.DELETES_DATA
    elif command or not call.has("--scan --stat --bigkeys --latency"):
        yield v.CHANGES_REMOTE


def _mongo(call: Call) -> Iterator[Finding]:
    code = " ".join((*call.values("--eval"), call.input))
    methods = set(re.findall(r"\b(\w+) ?\(", code))
    orders = (*methods, *re.findall(r"Command\(\W{1,9}(\w+)", code))
    if any(
        re.match(r"drop|delete|remove|updateMany|replaceOne|shutdown|kill|stepDown|\w+AndDelete", name)
        for name in orders
    ):
        yield v.DELETES_DATA
    elif re.fullmatch(r"show \w+", code.strip()):
        return
    elif not methods or not all(
        re.fullmatch(
            r"find(One)?|(count|get|list|print)\w*|stats|limit|sort|pretty|toArray|version|stringify|distinct|explain"
            r"|skip|(server)?[sS]tatus|hostInfo|currentOp|estimatedDocumentCount|ObjectId|ISODate",
            name,
        )
        for name in methods
    ):
        yield v.CHANGES_REMOTE


def _with_subcommands(call: Call) -> Iterator[Finding]:
    queries = [arg for arg in call.args if " " in arg]
    yield from map(judge_sql, queries)
    if call.has("--replace"):
        yield v.DELETES_DATA
    yield verbs.judge(call, familiar=bool(queries) or "query" not in call.args)


EXAMINERS: dict[str, Examiner] = {
    "psql pgcli mysql mariadb mycli sqlcmd cqlsh clickhouse-client usql sqlplus cypher-shell trino hive snowsql "
    "beeline spark-sql": _sql_server,
    "sqlite sqlite3 duckdb litecli": _sql_file,
    "redis-cli valkey-cli keydb-cli": _redis,
    "mongo mongosh": _mongo,
    "bq cockroach influx clickhouse sqlite-utils turso dolt": _with_subcommands,
}
