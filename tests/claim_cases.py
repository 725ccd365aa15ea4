"""Workers that take jobs from a table, and the rule that they break, if any.

Each case is the body of `work(db, me)`, which three workers run one after another, by a way that the recorder cannot
see. So no two ever take the same job. `Q` runs a statement on the case's own table `T`, which has six new jobs,
or 24 of four kinds if its name ends in `_of_more`.
"""

import re

import sqlalchemy
from packaging.version import Version

NEXT = "Q(\"SELECT id FROM T WHERE state = 'new' ORDER BY id LIMIT {}\")".format
TAKE = "Q(\"UPDATE T SET state = 'taken' WHERE id = ?\", job)"
CONDITION = "= ? AND state = 'new'"
POP = 'Q("DELETE FROM T WHERE id = ?", job)'
FIRST = f"(job,) = {NEXT(1)}.fetchone()"
OLDEST = '(job,) = Q("SELECT id FROM T ORDER BY id LIMIT 1").fetchone()'
FAILED = "Q(\"SELECT id FROM T WHERE state = 'failed' LIMIT 1\").fetchone()"
FILL = 'me or Q("INSERT INTO T (id) VALUES " + ", ".join(f"({job})" for job in range(7, 70)))'
SOME = f"rows = {NEXT(9)}.fetchall()\nfor place in ({{}})[me]: (job,) = rows[place]; {TAKE}".format
#: The others come upon the first job while the first worker has it in hand, and then each makes a search of its own.
MEET = """\
for late in (0, 1):
  {0}
  with lock: mine = {2} or (name, job) not in aside; aside.add((name, job))
  if not late: next_turn(); turn(start + 3 + me)
  if mine: {1}; break
next_turn(); return True""".format
#: All take the first job. Then one is given the second and stops, as at the end of its quota, and another takes that.
ALL_AT_ONCE = """\
{0}; next_turn(); turn(start + 3 + me)
for late in range(1 + (me == 2)):
  if late: {0}
  {1}
if not me: {0}
next_turn(); return True""".replace("{1}", POP).format
LOOK_UP = 'Q("SELECT tries FROM T WHERE id = ?", job).fetchone()'

CASES = {
    "first": ("lost-update", f"{FIRST}; {TAKE}"),
    "first_of_many": ("lost-update", f"job = {NEXT(9)}.fetchall()[0][0]; {TAKE}"),
    "iterated": ("lost-update", f"for (job,) in {NEXT(1)}: pass\n{TAKE}"),
    "batch": ("lost-update", f"for (job,) in {NEXT(2)}.fetchall(): {TAKE}"),
    "all_skip_one": ("lost-update", f"for (job,) in {NEXT(2)}.fetchall():\n  if job != 1: {TAKE}"),
    "whole_row": ("lost-update", f"job = Q(\"SELECT * FROM T WHERE state = 'new' LIMIT 1\").fetchone()[1]; {TAKE}"),
    "aliased": (
        "lost-update",
        f"_, job = Q(\"SELECT j.tries AS id, j.id AS job FROM T j WHERE j.state = 'new' LIMIT 1\").fetchone(); {TAKE}",
    ),
    "counted_first": ("lost-update", f'{FIRST}; Q("UPDATE T SET tries = tries + 1 WHERE id = ?", job); {TAKE}'),
    "check_in_between": ("lost-update", f"{FIRST}; {FAILED}; {TAKE}"),
    "best": ("lost-update", f"(job,) = max({NEXT(9)}.fetchall()); {TAKE}"),
    "first_that_is_ready": ("lost-update", f"job = [one for (one,) in {NEXT(9)} if one > 1 or me == 2][0]; {TAKE}"),
    "first_few": ("lost-update", f"for (job,) in {NEXT(9)}.fetchall()[:2]: {TAKE}"),
    "best_few_and_back_for_more": (
        "lost-update",
        f"for _ in range(1 if me else 2):\n  for (job,) in {NEXT(9)}.fetchall()[-2:]: {TAKE}",
    ),
    "looked_up_without_a_lock": (
        "lost-update",
        f"for (job,) in {NEXT(3)}.fetchall():\n  if {LOOK_UP} and (me or job != 2): {TAKE}",
    ),
    "beyond_those_recorded": ("lost-update", f"{FILL}; (job,) = {NEXT(99)}.fetchall()[-1]; {TAKE}"),
    "computed_key": ("lost-update", f"(job,) = {NEXT(1).replace('SELECT id', 'SELECT id + 0')}.fetchone(); {TAKE}"),
    "joined": (
        "lost-update",
        f"job = Q(\"SELECT * FROM (SELECT 99 AS id) o, T j WHERE j.state = 'new' LIMIT 1\").fetchone()[2]; {TAKE}",
    ),
    "from_the_middle_of_more": ("lost-update", SOME("(1, 5), (2, 4), (1, 3)")),
    "from_the_middle_until_none_is_left": (None, SOME("(2, 3), (1, 2), (0, 1)")),
    "by_three_kinds_of_more": (
        None,
        f"for job, kind in {NEXT(99).replace('SELECT id', 'SELECT id, tries')}.fetchall():\n"
        f"  if kind == (2, 3, 0)[me]: {TAKE}",
    ),
    "by_remainder_of_more": (None, f"for (job,) in {NEXT(9)}.fetchall():\n  if job % 3 == me: {TAKE}"),
    "by_remainder_and_not_all_of_more": (None, f"for (job,) in {NEXT(99)}.fetchall():\n  if job % 3 == me and job != 1: {TAKE}"),
    "one_row_each": ("lost-update", f"for (job,) in {NEXT(9)}.fetchall():\n  if job == 3 - me: {TAKE}"),
    "first_and_back_for_more": ("lost-update", f"for _ in range(2): job = {NEXT(9)}.fetchall()[0][0]; {TAKE}"),
    "by_remainder": (None, f"for (job,) in {NEXT(9)}.fetchall():\n  if job % 3 == me: {TAKE}"),
    "by_range": (None, f"for (job,) in {NEXT(9)}.fetchall():\n  if (job - 1) // 2 == 2 - me: {TAKE}"),
    "one_at_a_time": (
        None,
        f"while job := next((one for (one,) in {NEXT(9)}.fetchall() if (one - 1) % 3 == me), 0): {TAKE}",
    ),
    "fail_fast": (None, f"job = me + 1\nif not {FAILED}: {TAKE}"),
    "one_has_failed": (None, f"job = me + 1\nif {FAILED}: {TAKE}"),
    "any_work_left": (None, f"job = (2, 1, 3)[me]\nif {NEXT(1)}.fetchone(): {TAKE}"),
    "conditional": (None, f"{FIRST}; {TAKE.replace('= ?', CONDITION)}"),
    "searches_of_their_own": (None, f"(job,) = Q(f\"SELECT id FROM T WHERE state = 'new' AND id > {{me}} LIMIT 1\").fetchone(); {TAKE}"),
    "no_key_asked_for": (None, f"job = me + 1; {NEXT(1).replace('SELECT id', 'SELECT tries')}.fetchone(); {TAKE}"),
    "left_in_place": (None, f"job = {NEXT(9)}.fetchall()[me][0]; {TAKE.replace('taken', 'new')}"),
    "known_beforehand": (None, f'job = me + 1; Q("SELECT tries FROM T WHERE id = ?", job); {NEXT(1)}.fetchone(); {TAKE}'),
    "looked_at_again": (None, f'{FIRST}\nwith lock: Q("SELECT state FROM T WHERE id = ?", job).fetchone(); {TAKE}'),
    "locked_too_late": ("lost-update", f"{FIRST}\nwith lock: {TAKE}"),
    "won_in_another_table": (None, f'{FIRST}; Q("INSERT INTO leases VALUES (?)", job); {TAKE}'),
    "logged_in_another_table": ("lost-update", f'{FIRST}; Q("INSERT INTO history VALUES (?)", job); {TAKE}'),
    "locked": (None, f"with lock: {FIRST}; {TAKE}\n{TAKE.replace('taken', 'done')}"),
    "locked_batch": (None, f"with lock:\n  for (job,) in {NEXT(2)}.fetchall(): {TAKE}"),
    "locked_range": (None, f"with lock: {FIRST}; {TAKE.replace('id = ?', 'id <= ? AND tries > 0')}\n{POP}"),
    "pop": ("lost-update", f"{FIRST}; {POP}"),
    "set_aside_in_memory": (
        None,
        f"rows = {NEXT(9)}.fetchall()\nwith lock: job = next(one for (one,) in rows if one not in aside); aside.add(job)\n{POP}",
    ),
    "only_row_set_aside": ("lost-update", f"{FIRST}\nwith lock: assert (name, job) not in aside; aside.add((name, job))\n{POP}"),
    "only_row_set_aside_and_met": (None, MEET(FIRST, POP, False)),
    "oldest_set_aside_and_met": (None, MEET(OLDEST, POP, False)),
    "set_aside_and_met_and_updated": (None, MEET(FIRST, TAKE, False)),
    "popped_by_all": ("lost-update", MEET(FIRST, POP, True)),
    "pop_counted": (None, f"{FIRST}; assert {POP}.rowcount"),
    "pop_returning": (None, f"{FIRST}; assert {POP.replace('?', '? RETURNING id')}.fetchall()"),
    "pop_locked": (None, f"with lock: {FIRST}; {POP}"),
    "pop_oldest": ("destructive-race", f"{OLDEST}; {POP}"),
    "pop_oldest_in_a_loop": ("lost-update", f"for _ in range(2): {OLDEST}; {POP}"),
    "pop_oldest_in_a_loop_counted": (None, f"for _ in range(2): {OLDEST}; assert {POP}.rowcount"),
    "pop_oldest_in_a_loop_locked": (None, f"for _ in range(2):\n  with lock: {OLDEST}; {POP}"),
    "popped_by_all_and_one_looks_again": ("lost-update", ALL_AT_ONCE(FIRST)),
    "oldest_popped_by_all_and_one_looks_again": ("destructive-race", ALL_AT_ONCE(OLDEST)),
    "popped_under_one_key_in_turn": ("lost-update", f'{FIRST}; {POP}; Q("INSERT INTO T (id) VALUES (?)", job)'),
    "pop_oldest_counted": (None, f"{OLDEST}; assert {POP}.rowcount"),
    "pop_lost_and_known": (None, f"{FIRST}; next_turn(); turn(start + 3); {POP}.rowcount; return True"),
}  # fmt: skip
SQLITE = {
    "immediate": (None, f'Q("BEGIN IMMEDIATE"); {FIRST}; {TAKE}; Q("COMMIT")'),
    "row_factory": ("lost-update", f"db.row_factory = lambda _, row: str(row[0]); job = int(next({NEXT(1)})); {TAKE}"),
    "pop_total_changes": (None, f"{FIRST}; {POP}; assert db.total_changes"),
    "pop_through_an_orm": ("destructive-race", f"{OLDEST}; orm.count({POP})"),
    "pop_changes": (None, f'{FIRST}; {POP}; assert Q("SELECT changes()").fetchone()[0]'),
}
POSTGRES = {
    "skip_locked": (None, f"with db.transaction(): (job,) = {NEXT('1 FOR UPDATE SKIP LOCKED')}.fetchone(); {TAKE}"),
    "binary": ("lost-update", f"db = db.cursor(binary=True); {FIRST}; {TAKE}"),
    "server_side": (
        "lost-update",
        f"with db.transaction(): plain, db = db, db.cursor('c'); {FIRST}; db = plain\n{TAKE}",
    ),
    "pop_status": (None, f"{FIRST}; assert {POP}.statusmessage == 'DELETE 1'"),
}
#: `s` is a session, `T` the case's model, and `first` the row that its search gives.
THROUGH_SQLALCHEMY = {
    "flushed": ("lost-update", "s.delete(first())"),
    "unchecked": ("lost-update", "s.execute(sa.delete(T).filter_by(id=first().id))"),
    "counted": (None, "assert s.execute(sa.delete(T).filter_by(id=first().id)).rowcount"),
    "oldest_counted": (None, "assert s.execute(sa.delete(T).filter_by(id=s.query(T).first().id)).rowcount"),
    "counted_by_a_query": (None, "assert s.query(T).filter_by(id=first().id).delete()"),
    "versioned": (None, "s.delete(first())"),
    "own_rows_under_old_ids": (None, "s.add_all(rows := [T(), T()]); s.commit(); [s.delete(row) for row in rows]"),
}

#: These look like a division of the rows, which luck can also give. Each is listed as a blind spot.
DIVIDED = {
    *("by_remainder", "by_range", "one_at_a_time", "by_remainder_of_more", "by_three_kinds_of_more"),
    *("from_the_middle_until_none_is_left", "only_row_set_aside_and_met", "oldest_set_aside_and_met"),
    *("set_aside_and_met_and_updated", "any_work_left", "by_remainder_and_not_all_of_more"),
}

#: A correct program can leave the same trace as these, so each is only a warning.
UNSURE = {
    *("first_of_many", "best", "first_that_is_ready", "first_few", "one_row_each", "from_the_middle_of_more"),
    *("pop", "pop_oldest", "only_row_set_aside", "pop_oldest_in_a_loop", "popped_under_one_key_in_turn"),
}

_SUPPORT = """
lock, aside = threading.Lock(), set()
os.mkdir("site-packages"); Path("site-packages/orm.py").write_text("def count(cursor): return cursor.rowcount")
sys.path.append(os.path.abspath("site-packages")); import orm
for text in ("leases (job int UNIQUE)", "history (job int)"): connect().execute("CREATE TABLE " + text)
def stage(name, work):
    db, start = connect(), _turn[0]
    db.execute(f"CREATE TABLE {name} (tries int DEFAULT 1, id integer PRIMARY KEY, state text DEFAULT 'new')")
    db.execute(f"INSERT INTO {name} (id) VALUES (1), (2), (3), (4), (5), (6)")
    if name.endswith("_of_more"):
        db.execute(f"INSERT INTO {name} (id) VALUES " + ", ".join(f"({job})" for job in range(7, 25)))
        for job in range(1, 25): db.execute(f"UPDATE {name} SET tries = {job % 4} WHERE id = {job}")
    if "has_failed" in name: db.execute(f"UPDATE {name} SET state = 'failed' WHERE id = 6")
    def worker(me):
        turn(start + me)
        passed_on = False
        try: passed_on = work(connect(), me, name, start)
        finally: passed_on or next_turn()
    for one in [thread(worker, me) for me in range(3)]: one.join()
"""

_SQLALCHEMY = """
import sqlalchemy as sa, sqlalchemy.orm as orm
from sqlalchemy.ext.asyncio import AsyncSession, create_async_engine
class Base(orm.DeclarativeBase): pass
def stage(name, work):
    class T(Base):
        __tablename__ = name
        id, state, version = sa.Column(sa.Integer, primary_key=True), sa.Column(sa.Text), sa.Column(sa.Integer)
        __mapper_args__ = {"version_id_col": version} if "versioned" in name else {}
    engine, start = sa.create_engine(URL.replace("+aiosqlite", "")), _turn[0]
    T.__table__.create(engine)
    with orm.Session(engine) as s, s.begin(): s.add_all(T(state="new") for _ in range(3))
    def job(s): work(s, T, s.query(T).filter_by(state="new").first); s.commit()
    def worker(me):
        turn(start + me)
        try:
            with orm.Session(engine) as s: job(s)
        finally: next_turn()
    async def task(me):
        await aturn(start + me)
        try:
            async with AsyncSession(create_async_engine(URL, poolclass=sa.NullPool)) as s: await s.run_sync(job)
        finally: next_turn()
    async def main(): await asyncio.gather(task(0), task(1))
    asyncio.run(main()) if "aiosqlite" in URL else together(lambda: worker(0), lambda: worker(1))
"""


def found_through_sqlalchemy(cases):
    """Before 2.0.28 it reads each `rowcount` itself and keeps the answer, so that the program's look is not seen."""
    is_seen = Version(sqlalchemy.__version__) >= Version("2.0.28")
    return {name for name, (rule, _) in cases.items() if rule} if is_seen else {"oldest_counted"}


def program_for_sqlalchemy(cases, url):
    stages = (f"def work(s, T, first): {body}\nstage('t_{name}', work)" for name, (_, body) in cases.items())
    return "\n".join([f"URL = {url}", _SQLALCHEMY, *stages])


def tables_at_fault(result):
    """One finding may cover several, since their workers share a line."""
    assert (result.report["exit_status"], result.run["losses"]) == (0, []), result.stderr
    assert "Traceback" not in result.stderr, result.stderr
    return {name for one in result.findings for name in re.findall(r"/t_(\w+)", " ".join(one["resources"]))}


def program(cases, mark):
    lines = [_SUPPORT]
    for name, (_, body) in cases.items():
        lines.append("def work(db, me, name, start):")
        lines.append(
            f"  Q = lambda text, *row: db.execute(text.replace(' T ', f' {{name}} ').replace('?', {mark!r}), row)"
        )
        lines += [f"  {line}" for line in body.splitlines()]
        lines.append(f"stage('t_{name}', work)")
    return "\n".join(lines)


def blind(result):
    """The cases whose tables are named in a blind spot."""
    return {name for spot in result.run["blind_spots"] for name in re.findall(r"/t_(\w+)", spot)}


def unsure(result):
    found = [one for one in result.findings if (one["severity"], one["confidence"]) != ("error", "high")]
    assert {(one["severity"], one["confidence"]) for one in found} == {("warning", "inferred")}
    return {one["resource"].split("/")[1].removeprefix("t_") for one in found}
