"""Writes small perf.data files in the pipe form, after the kernel's description of the format."""
import struct

IP, TID, TIME, CALLCHAIN, PERIOD, RAW, IDENTIFIER = 0x1, 0x2, 0x4, 0x20, 0x100, 0x400, 0x10000
BRANCH_STACK, BRANCH_USER_CALLS = 0x800, 0x801
SAMPLE_ID_ALL = 1 << 18
KERNEL_CONTEXT = 2**64 - 128
USER_CONTEXT = 2**64 - 512
IBS_FETCH, IBS_OP = 10, 11
ZEN2, EARLY_ZEN3, ZEN4 = "AuthenticAMD,23,49,0", "AuthenticAMD,25,1,1", "AuthenticAMD,25,17,1"


def padded(data):
    return data + bytes(-len(data) % 8)


def string(text):
    data = padded(text.encode() + b"\0")
    return struct.pack("<I", len(data)) + data


class PerfData:
    """Each event is a (type, config). Records are kept in the order of the calls, whatever their times."""

    def __init__(self, *events, cpu=ZEN2, has_lbr=False):
        self.events = events or [(1, 0)]
        self.bytes = b"PERFILE2" + struct.pack("<Q", 16)
        for number, (kind, config) in enumerate(self.events):
            fields = IP | TID | TIME | PERIOD | IDENTIFIER | (RAW if kind >= IBS_FETCH else CALLCHAIN)
            attributes = struct.pack("<IIQQQQQ24xQ", kind, 128, config, 1000, fields | BRANCH_STACK * has_lbr, 0,
                                     SAMPLE_ID_ALL, BRANCH_USER_CALLS * has_lbr).ljust(128, b"\0")
            self.record(64, attributes + struct.pack("<Q", number + 1))
        self.record(80, struct.pack("<Q", 9) + string(cpu))
        self.record(80, struct.pack("<QII", 16, 2, IBS_FETCH) + string("ibs_fetch") + struct.pack("<I", IBS_OP) +
                    string("ibs_op"))

    def record(self, kind, body, misc=2):
        body = padded(body)
        self.bytes += struct.pack("<IHH", kind, misc, 8 + len(body)) + body

    def side(self, kind, body, pid, time, misc=2):
        self.record(kind, padded(body) + struct.pack("<IIQQ", pid, pid, time, 1), misc)

    def name(self, pid, comm, time=1, is_exec=False):
        self.side(3, struct.pack("<II", pid, pid) + comm.encode() + b"\0", pid, time, 2 | is_exec << 13)

    def map(self, pid, start, path, time=1):
        self.side(1, struct.pack("<IIQQQ", pid, pid, start, 0x1000, 0) + path.encode() + b"\0", pid, time)

    def fork(self, parent, pid, time):
        self.side(7, struct.pack("<IIIIQ", pid, parent, pid, parent, time), parent, time, 0)

    def lose(self, count, time):
        self.side(2, struct.pack("<QQ", 1, count), 1, time)

    def sample(self, pid, time, *addresses, period=1000, event=0, raw=None):
        """The addresses start at the leaf."""
        rest = struct.pack("<I", len(raw)) + raw if raw else struct.pack(
            f"<{len(addresses) + 2}Q", len(addresses) + 1, USER_CONTEXT, *addresses)
        self.record(9, struct.pack("<QQIIQQ", event + 1, addresses[0], pid, pid, time, period) + rest)

    def lbr_sample(self, pid, time, chain, calls):
        """The chain has its contexts. Each call is where it was made and where it went, the innermost first."""
        branches = b"".join(struct.pack("<3Q", source, target, 0) for source, target in calls)
        words = struct.pack(f"<{len(chain) + 2}Q", len(chain), *chain, len(calls))
        self.record(9, struct.pack("<QQIIQQ", 1, chain[1], pid, pid, time, 1000) + words + branches,
                    misc=1 if chain[0] == KERNEL_CONTEXT else 2)

    def op(self, address, data=0, data2=0, data3=0, control=3 << 17, caps=0x3ff, event=0):
        self.sample(1, 1000, address, event=event, raw=struct.pack("<I5Q", caps, control, address, data, data2, data3))

    def fetch(self, address, control, event=0):
        self.sample(1, 1000, address, event=event, raw=struct.pack("<I3Q", 0x3ff, control, address, 0))

    def save(self, directory):
        (directory / "made.data").write_bytes(self.bytes)
        return directory / "made.data"
