"""Run the command, record a real server, and read an export back."""

import json
import subprocess
import sys
from collections import defaultdict

from perfetto.protos.perfetto.trace.perfetto_trace_pb2 import Trace, TrackEvent

from ckpttrace.cli.main import main


class Command:
    """Runs `ckpttrace` in this process."""

    def __init__(self, capfd):
        self._capfd = capfd

    def __call__(self, *words, code=0):
        """Standard output, or standard error if it is to fail."""
        got = main([str(word) for word in words])
        out, self.err = self._capfd.readouterr()
        assert got == code, self.err
        return self.err if code else out

    def json(self, *words):
        return json.loads(self(*words, "--json"))

    def rows(self, sql, *words):
        return [tuple(row.values()) for row in self.json("query", sql, *words)]


def record(cluster, path, *words, env=None):
    command = [sys.executable, "-m", "ckpttrace", "record", "-D", cluster.data_dir, "-o", path, *words]
    done = subprocess.run(command, env=cluster.env | (env or {}), capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def read_perfetto(data):
    """Slices and counter values by track, under the rules that Perfetto's importer applies."""
    tracks, events = {}, []
    for packet in Trace.FromString(data).packet:
        assert packet.trusted_packet_sequence_id
        if packet.HasField("track_descriptor"):
            track = packet.track_descriptor
            assert track.uuid not in tracks
            above = tracks[track.parent_uuid][0] if track.parent_uuid else ()
            tracks[track.uuid] = (*above, track.name), track.HasField("counter")
        else:
            assert packet.track_event.track_uuid in tracks
            events.append((packet.timestamp, packet.track_event))
    found, opened = defaultdict(list), {}
    for time, event in sorted(events, key=lambda pair: pair[0]):
        path, is_counter = tracks[event.track_uuid]
        assert is_counter == (event.type == TrackEvent.TYPE_COUNTER)
        if is_counter:
            found[path[1:]].append(event.double_counter_value)
        elif event.type == TrackEvent.TYPE_SLICE_END:
            found[path[1:]].append((*opened.pop(event.track_uuid), time))
        elif event.type == TrackEvent.TYPE_INSTANT:
            found[path[1:]].append((event.name, time, time))
        else:
            assert event.track_uuid not in opened
            opened[event.track_uuid] = event.name, time
    assert not opened
    return found
