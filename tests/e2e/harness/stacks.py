# SPDX-License-Identifier: BSD-2-Clause
"""The stacks of a trace's calls, as Perfetto's trace processor reads them from the export."""

from dataclasses import dataclass, field

from .perfetto import query_all

CALLS = """
select id, name, extract_arg(arg_set_id, 'debug.launched') as launched,
       extract_arg(arg_set_id, 'debug.correlation_id') as correlation_id
from slice where category in ('call', 'wait') order by ts
"""
FRAMES = """
select slice.id, key, string_value as frame from slice join args using (arg_set_id)
where flat_key = 'debug.stack' and category in ('call', 'wait')
"""
RANGES = """
select name, ts, dur, depth, extract_arg(arg_set_id, 'debug.tid') as tid,
       extract_arg(arg_set_id, 'debug.unfinished') as unfinished
from slice where category = 'range' order by ts
"""


@dataclass
class Call:
    api: str
    launched: str
    correlation_id: int
    stack: list = field(default_factory=list)  # outermost first


def calls_and_ranges(export):
    rows, frames, ranges = query_all(export, CALLS, FRAMES, RANGES)
    calls = {row["id"]: Call(row["name"], row["launched"], row["correlation_id"]) for row in rows}
    for row in sorted(frames, key=lambda row: -int(row["key"].split("[")[1].rstrip("]"))):
        calls[row["id"]].stack.append(row["frame"])
    return list(calls.values()), ranges
