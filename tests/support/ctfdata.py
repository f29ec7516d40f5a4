"""Writes small CTF 1.8 traces as LTTng would on any machine, and reads any trace through Babeltrace's text."""
import collections
import re
import struct
import uuid

from harness import run

SECOND = 10**9
EPOCH = 1_700_000_000 * SECOND

EVENTS = {
    "ros2:callback_start": {"callback": "word", "is_intra_process": "i32"},
    "ros2:callback_end": {"callback": "word"},
    "ros2:rcl_node_init": {"node_handle": "word", "node_name": "string", "namespace": "string"},
    "ros2:rcl_timer_init": {"timer_handle": "word", "period": "i64"},
    "ros2:rclcpp_timer_callback_added": {"timer_handle": "word", "callback": "word"},
    "ros2:rclcpp_timer_link_node": {"timer_handle": "word", "node_handle": "word"},
    "lttng_ust_libc:malloc": {"size": "word", "ptr": "word"},
    "lttng_ust_libc:calloc": {"nmemb": "word", "size": "word", "ptr": "word"},
    "lttng_ust_libc:posix_memalign": {"out_ptr": "word", "alignment": "word", "size": "word", "result": "i32"},
    "lttng_ust_libc:free": {"ptr": "word"},
    "other:empty": {},
    "other:byte": {"flag": "u8"},
    "other:mixed": {"length": "u8", "numbers": "sequence", "text": "string", "last": "u16"},
}
CONTEXTS = {"vtid": "i32", "vpid": "i32", "procname": "name", "pid_ns": "u32", "ip": "word", "flag": "u8"}
PACKET_CONTEXT = {"timestamp_begin": "time64", "timestamp_end": "time64", "content_size": "u64", "packet_size": "u64",
                  "packet_seq_num": "u64", "events_discarded": "word", "cpu_id": "u32"}

METADATA = """/* CTF 1.8 */
trace {{
    major = 1; minor = 8; uuid = "{uuid}"; byte_order = {order};
    packet.header := struct {{ {u32} magic; {u8} uuid[16]; {u32} stream_id; {u64} stream_instance_id; }};
}};
env {{ hostname = "{host}"; }};
clock {{ name = "monotonic"; uuid = "b0070000-0000-4000-8000-000000000000"; freq = {hz}; offset_s = {offset_s}; }};
stream {{
    id = 0;
    packet.context := struct {{ {packet_context} }};
    event.header := struct {{
        enum : {id} {{ compact = 0 ... {last_id}, extended = {escape} }} id;
        variant <id> {{
            struct {{ {time} timestamp; }} compact;
            struct {{ {u32} id; {time64} timestamp; }} extended;
        }} v;
    }} align({header_align});
    event.context := struct {{ {contexts} }};
}};
"""


class Trace:
    """Times are in cycles since EPOCH. `aligned` is natural alignment, as on ARM."""

    def __init__(self, compact=False, aligned=False, order="le", bits=64, contexts=("vtid", "vpid", "procname"),
                 hz=SECOND, host="robot", first_id=0, events=EVENTS):
        self.compact, self.aligned, self.order, self.bits, self.hz, self.host = compact, aligned, order, bits, hz, host
        self.contexts = {name: CONTEXTS[name] for name in contexts}
        self.events, self.ids = events, {name: first_id + number for number, name in enumerate(events)}
        self.uuid = uuid.uuid4()
        self.id_bits, self.time_bits = (5, 27) if compact else (16, 32)
        self.packets, self.open = collections.defaultdict(list), collections.defaultdict(list)
        self.discarded = collections.Counter()
        self.ends = []  # for each event: its packet, and the byte after it there

    def size_of(self, kind):
        fixed = {"word": self.bits, "string": 8, "name": 8, "sequence": 32}
        return fixed.get(kind) or int(re.sub(r"\D", "", kind))

    def align_of(self, kind):
        size = self.size_of(kind)
        return 1 if size % 8 else size if self.aligned else 8

    def declare(self, kind):
        more = {"t": "map = clock.monotonic.value;", "i": "signed = true;", "n": "encoding = UTF8;"}.get(kind[0], "")
        return f"integer {{ size = {self.size_of(kind)}; align = {self.align_of(kind)}; {more} }}"

    def members(self, fields, prefix="_"):
        lengths = {"name": "[17]", "sequence": "[_length]"}
        return " ".join(f"{'string' if kind == 'string' else self.declare(kind)} {prefix}{name}{lengths.get(kind, '')};"
                        for name, kind in fields.items())

    def metadata(self):
        return METADATA.format(
            **{kind: self.declare(kind) for kind in ("u8", "u32", "u64", "time64")}, uuid=self.uuid, order=self.order,
            host=self.host, hz=self.hz, offset_s=EPOCH // SECOND, packet_context=self.members(PACKET_CONTEXT, ""),
            id=self.declare(f"u{self.id_bits}"), time=self.declare(f"time{self.time_bits}"),
            last_id=2**self.id_bits - 2, escape=2**self.id_bits - 1, contexts=self.members(self.contexts),
            header_align=self.align_of("u32" if self.compact else "u16")) + "".join(
            f'event {{ name = "{name}"; id = {self.ids[name]}; stream_id = 0;\n'
            f"    fields := struct {{ {self.members(fields)} }};\n}};\n" for name, fields in self.events.items())

    def pad(self, data, kinds):
        data += b"\xee" * (-len(data) % (max(map(self.align_of, kinds), default=8) // 8))

    def put(self, data, kind, value):
        self.pad(data, [kind])
        if kind in ("string", "name"):
            data += (value or "").encode().ljust(16 if kind == "name" else 0, b"\0") + b"\0"
        elif kind == "sequence":
            for number in value:
                self.put(data, "u32", number)
        else:
            data += value.to_bytes(self.size_of(kind) // 8, {"le": "little", "be": "big"}[self.order], signed=value < 0)

    def put_struct(self, data, fields, values):
        self.pad(data, fields.values())
        for name, kind in fields.items():
            self.put(data, kind, values.get(name, 0))

    def put_header(self, data, number, time, before):
        escape, low = 2**self.id_bits - 1, time % 2**self.time_bits
        is_short = number < escape and time - before < 2**self.time_bits
        self.pad(data, ["u32" if self.compact else "u16"])
        if not self.compact:
            self.put(data, "u16", number if is_short else escape)
        elif not is_short:
            data.append(escape if self.order == "le" else escape << 3)
        if not is_short:
            self.put_struct(data, {"id": "u32", "time": "u64"}, {"id": number, "time": time})
        else:
            self.put(data, "u32", (number | low << 5 if self.order == "le" else number << 27 | low) if self.compact
                     else low)

    def add(self, time, name, cpu=0, pid=7, tid=None, procname="talker", **values):
        name = next(full for full in self.events if full.endswith(f":{name}"))
        self.open[cpu].append((time, name, {"vpid": pid, "vtid": tid or pid, "procname": procname, **values}))

    def call(self, time, duration, callback=0x5000, **options):
        self.add(time, "callback_start", callback=callback, **options)
        self.add(time + duration, "callback_end", callback=callback, **options)

    def flush(self):
        """Ends each stream's packet."""
        while self.open:
            cpu, events = self.open.popitem()
            events.sort(key=lambda event: event[0])
            context = {"timestamp_begin": events[0][0], "timestamp_end": events[-1][0], "cpu_id": cpu,
                       "packet_seq_num": len(self.packets[cpu]), "events_discarded": self.discarded[cpu]}
            data, before = self.heading(context), events[0][0]
            for time, name, values in events:
                self.put_header(data, self.ids[name], time, before)
                self.put_struct(data, self.contexts, values)
                self.put_struct(data, self.events[name], values)
                self.ends.append((len(self.packets[cpu]), len(data)))
                before = time
            size = len(data) + 24 - len(data) % 8
            heading = self.heading({**context, "content_size": 8 * len(data), "packet_size": 8 * size})
            self.packets[cpu].append((heading + data[len(heading):]).ljust(size, b"\0"))

    def heading(self, context):
        data = bytearray()
        self.put(data, "u32", 0xc1fc1fc1)
        data += self.uuid.bytes + bytes(4)
        self.put(data, "u64", context["cpu_id"])
        self.put_struct(data, PACKET_CONTEXT, context)
        return data

    def save(self, folder, metadata=None, in_packets=False):
        self.flush()
        folder.mkdir(parents=True, exist_ok=True)
        text = (metadata or self.metadata()).encode()
        if in_packets:
            form = {"le": "<", "be": ">"}[self.order] + "I16s3I5B"
            text = b"".join(struct.pack(form, 0x75d11d57, self.uuid.bytes, 0, 8 * (37 + len(part)), 8 * 512, 0, 0, 0, 1,
                                        8) + part.ljust(475, b"\0") for part in re.findall(b"(?s).{1,470}", text))
        (folder / "metadata").write_bytes(text)
        for cpu, packets in self.packets.items():
            (folder / f"ros2_{cpu}").write_bytes(b"".join(packets))
        return folder


class Oracle:
    """What Babeltrace finds in a folder, added up by the rules of docs/spans.md."""

    def __init__(self, folder):
        result = run("babeltrace2", "--clock-seconds", "--fields", "trace:vpid", folder)
        lines = result.stdout.splitlines()
        self.events = len(lines)
        self.discarded = sum(map(int, re.findall(r"discarded (\d+) event", result.stderr)))
        self.calls, self.ends_without_start = [], 0
        self.open = collections.defaultdict(list)
        self.heaps, self.blocks = collections.defaultdict(collections.Counter), collections.defaultdict(dict)
        for line in lines:
            seconds, own_pid, name = re.match(r"\[([\d.]+)\] \S+ (?:\((\d+)\) )?\w+:(\w+):", line).groups()
            fields = {key: int(value, 0) for key, value in re.findall(r"(\w+) = (-?\d\w*)[, ]", line)}
            pid = fields.get("vpid") or int(own_pid or 0)
            if name in ("callback_start", "callback_end"):
                self.take_call(int(seconds.replace(".", "")), name, pid, fields)
            elif name in ("malloc", "calloc", "realloc", "memalign", "posix_memalign", "free"):
                self.take_block(name, self.heaps[pid], self.blocks[pid], fields)
        self.calls.sort()
        self.starts_without_end = sum(map(len, self.open.values()))

    def take_call(self, time, name, pid, fields):
        key = (pid, hex(fields["callback"]), fields.get("vtid", 0))
        if name == "callback_start":
            self.open[key].append((time, fields["is_intra_process"]))
        elif self.open[key]:
            start, is_intra_process = self.open[key].pop()
            self.calls.append((*key, start, time - start, is_intra_process))
        else:
            self.ends_without_start += 1

    @staticmethod
    def take_block(name, heap, blocks, fields):
        released = fields["ptr"] if name == "free" else fields.get("in_ptr")
        address = 0 if name == "free" or fields.get("result") else fields.get("ptr", fields.get("out_ptr"))
        heap["unknown_releases"] += bool(released) and released not in blocks
        heap["live_bytes"] -= blocks.pop(released, 0) + blocks.pop(address, 0)
        if address:
            blocks[address] = fields["size"] * fields.get("nmemb", 1)
            heap.update(allocations=1, allocated_bytes=blocks[address], live_bytes=blocks[address])
        heap["peak_bytes"] = max(heap["peak_bytes"], heap["live_bytes"])
