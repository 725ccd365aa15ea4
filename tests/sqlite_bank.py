"""The start of a program that uses SQLite."""

import sql_cases

CONNECT = """
import sqlite3
def connect(**options):
    db = sqlite3.connect("bank.db", **{"isolation_level": None, "timeout": 60} | options)
    db.execute("PRAGMA synchronous = OFF")
    return db
"""
BANK = CONNECT + sql_cases.SUPPORT + "if __name__ == '__main__': table('accounts')\n"
