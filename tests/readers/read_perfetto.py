"""Reads a trace with Perfetto's own protos, follows the format's rules, and prints it as JSON."""

import json
import sys
from collections import defaultdict
from pathlib import Path

from perfetto.protos.perfetto.trace.perfetto_trace_pb2 import Trace, TracePacket, TrackEvent

trace = Trace.FromString(Path(sys.argv[1]).read_bytes())
size = trace.ByteSize()
trace.DiscardUnknownFields()
assert trace.ByteSize() == size, "there are fields that Perfetto does not have"

tracks, events, names, texts = {}, [], None, None
for packet in trace.packet:
    assert packet.trusted_packet_sequence_id
    if packet.HasField("track_descriptor"):
        track = packet.track_descriptor
        assert not track.parent_uuid or track.parent_uuid in tracks
        tracks[track.uuid] = track
        continue
    if packet.sequence_flags & TracePacket.SEQ_INCREMENTAL_STATE_CLEARED:
        names, texts = {0: None}, {}
    names.update((entry.iid, entry.name) for entry in packet.interned_data.event_names)
    new_texts = packet.interned_data.debug_annotation_string_values
    texts.update((entry.iid, entry.str.decode()) for entry in new_texts)
    event = packet.track_event
    arguments = {
        note.name: texts[note.string_value_iid] if note.string_value_iid else note.int_value
        for note in event.debug_annotations
    }
    events.append((packet.timestamp, event, names[event.name_iid], arguments))

open_slices, slices, counters, marks = defaultdict(list), [], defaultdict(list), []
for time, event, name, arguments in sorted(events, key=lambda event: event[0]):
    track = tracks[event.track_uuid]
    assert track.HasField("counter") == (event.type == TrackEvent.TYPE_COUNTER)
    if event.type == TrackEvent.TYPE_SLICE_BEGIN:
        flows = [*event.flow_ids, *event.terminating_flow_ids]
        place = {"track": track.name, "tid": track.thread.tid, "start": time, "flows": flows}
        open_slices[track.uuid].append({"name": name, **place, **arguments})
    elif event.type == TrackEvent.TYPE_SLICE_END:
        slices.append(open_slices[track.uuid].pop() | {"end": time})
    elif event.type == TrackEvent.TYPE_COUNTER:
        counters[track.name].append(event.double_counter_value)
    else:
        marks.append(name)
assert not any(open_slices.values())
print(json.dumps({"slices": slices, "counters": counters, "marks": marks}))
