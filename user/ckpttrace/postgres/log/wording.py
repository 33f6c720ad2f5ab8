"""The words that the log reader needs from PostgreSQL's message catalogues.

Numbers are found by their position in any language. Words only tell a checkpoint from a restartpoint, and the
server's own message from one that a client's statement put in the log.
"""

import re
from collections.abc import Iterable

from ckpttrace.decode import as_utf8
from ckpttrace.postgres.log.failures import ERRORS

_LEGACY = ("cp1251", "koi8-r", "koi8-u", "cp866", "iso8859-5", "euc-jp", "cp932", "euc-kr", "gbk")


def spellings(words: Iterable[str]) -> list[str]:
    """Each word as written, and as `as_utf8` renders it from each legacy code page, longest first."""
    found = set()
    for word in words:
        found.add(word)
        for encoding in _LEGACY:
            try:
                found.add(as_utf8(word.encode(encoding)).decode())
            except UnicodeEncodeError:
                continue
    return sorted(found, key=lambda word: (-len(word), word))


def _any_of(words: Iterable[str]) -> str:
    return "|".join(re.escape(word) for word in spellings(words))


# LOG and DEBUG, the two levels that the checkpointer writes at.
SERVER_LEVELS = _any_of(
    [
        *("LOG", "LOGG", "DZIENNIK", "СООБЩЕНИЕ", "ЗАПИСУВАННЯ", "ჟურნალი", "로그", "日志"),
        *("DEBUG", "ОТЛАДКА", "НАЛАГОДЖЕННЯ", "გამართვა", "디버그", "调试"),
    ]
)

# The levels of lines that can repeat what a client sent. Those in other scripts are recognised by the colon
# and two blanks after a non-ASCII letter.
CLIENT_LEVELS = _any_of(
    [
        *("STATEMENT", "ANWEISUNG", "SENTENCIA", "INSTRUCTION", "ISTRUZIONE", "SATS"),
        *("CONTEXT", "ZUSAMMENHANG", "CONTEXTO", "CONTEXTE", "CONTESTO", "KONTEXT"),
        *("DETAIL", "DETALLE", "DÉTAIL", "DETTAGLI", "DETALJ"),
        *("QUERY", "ANFRAGE", "CONSULTA", "REQUÊTE", "FRÅGA"),
        *("ERROR", "FEHLER", "ERREUR", "ERRORE", "FEL"),
        *("WARNING", "WARNUNG", "ATTENTION", "ATTENZIONE", "VARNING"),
        *("NOTICE", "HINWEIS", "NOTIFICA", "NOTIS", "INFO", "FATAL", "FATALE", "FATALT", "PANIC"),
        *("HINT", "TIPP", "ASTUCE", "SUGGERIMENTO", "TIPS", "LOCATION"),
    ]
)

RESTARTPOINT = re.compile(
    _any_of(["restart", "riavvio", "перезапуск", "リスタート", "再起動", "გადატვირთვ", "重启"]), re.I | re.A
)

CHECKPOINT = re.compile(
    _any_of(["checkpoint", "контрольн", "チェックポイント", "საკონტროლო", "체크포인트", "检查点"]),
    re.I | re.A,
)

TOO_FREQUENT = spellings(
    [
        "occurring too frequently",
        "passieren zu oft",
        "con demasiada frecuencia",
        "arrivent trop fr",
        "avvenendo troppo frequentemente",
        ":s sker f",
        "происходят слишком часто",
        "занадто часто",
        "発生周期が短すぎます",
        "მეტისმეტად ხშირად",
        "너무 자주 발생함",
        "发生过于频繁",
    ]
)

# The flags after `starting:`, which are never translated. `xlog` became `wal` in PostgreSQL 12.
# 19 renamed two more, which are reported under their earlier names, as a trace has them.
EARLIER_NAME = {"fast": "immediate", "flush-unlogged": "flush-all"}
FLAGS = frozenset(
    [
        *("shutdown", "end-of-recovery", "immediate", "force", "wait"),
        *("xlog", "wal", "time", "flush-all", *EARLIER_NAME),
    ]
)

# Every message of interest holds one of these. Only lines that do are looked at in Python.
ANCHORS = [
    *("point starting", "point complete", "point sync:", "POINT STARTING", "POINT COMPLETE"),
    *("%)", "%）"),
    *(": time", ":  time", "： time", ": wal", ":  wal", "： wal", " immediate", ": force", ": wait"),
    *(
        "force wait",
        "fast wait",
        "fast force",
        "shutdown fast",
        "end-of-recovery",
        "too frequently",
        "occurring too",
    ),
    *(": wrote ", "PANIC", *ERRORS),
    *TOO_FREQUENT,
]
