"""The memory of a made-up JVM, with one compiled method that has inlined itself, and one stub."""
import struct

START, LEAF, METHOD = 1024, 1 << 63, 1 << 62
# Each member is a word, in this order.
CLASSES = {
    "CodeBlob": "_name _size _frame_size _frame_complete_offset _code_begin _code_offset",
    "nmethod": "- - - - - - _method _compile_id _scopes_pcs_offset _dependencies_offset _metadata_offset "
               "_immutable_data _scopes_data_offset",
    "CompiledMethod": "- - - - - - - - - - - - - _scopes_data_begin",
    "HeapBlock::Header": "_used", "PcDesc": "_pc_offset _scope_decode_offset", "Method": "_constMethod",
    "ConstMethod": "_constants _name_index", "ConstantPool": "_pool_holder", "Klass": "_name",
    "Symbol": "_length _body[0]", "GrowableArrayBase": "_len", "GrowableArray<int>": "- _data",
    "CodeHeap": "_memory - _segmap - _log2_segment_size", "VirtualSpace": "_low_boundary _high_boundary",
    "StubQueue": "_stub_buffer _buffer_limit",
}


class Memory:
    def __init__(self):
        self.bytes, self.texts = bytearray(15 * 8), {}

    def end(self):
        return START + len(self.bytes)

    def put(self, *items):
        """Words, and bytes that are filled up to words. Gives their address."""
        at = self.end()
        for item in items:
            self.bytes += item + bytes(-len(item) % 8) if isinstance(item, bytes) else struct.pack("<Q", item)
        return at

    def text(self, text):
        if text not in self.texts:
            self.texts[text] = self.put(text.encode() + b"\0")
        return self.texts[text]


def hotspot(major):
    memory = Memory()
    put, text = memory.put, memory.text
    method = put(put(put(put(put(11, b"shop/Basket")), put(5, b"total")), 0))
    pcs, scopes = put(4, 1, 16, 3), put(bytes([0] + [number + (major >= 20) for number in (0, 1, 1, 1)]))
    kinds = text("nmethod"), text("StubRoutines")

    # Two segments of 256 bytes, each with a block's header and a blob. Old versions count offsets from the blob.
    heap = memory.end()
    for number, kind in enumerate(kinds):
        blob = memory.end() + 8
        tables = (0, 0, 112, pcs, scopes - pcs) if major >= 23 else (120, 152, 112, 0, 0)
        put(1, kind, 248, 4 - 4 * number, 2, blob + 160, 160, method, 1, *tables, scopes, method, 4, 1, 16, 3, 0,
            (b"\xe8\0\0\0\0" * 4).ljust(88, b"\x90"))
    heaps = put(1, put(put(heap, heap + 512, put(0), 0, 8)))
    variables = {("CodeCache", "_heaps"): heaps, ("AbstractInterpreter", "_code"): put(8, 8),
                 ("StubRoutines", "_call_stub_return_address"): 1, ("Abstract_VM_Version", "_vm_major_version"): major}

    fields = [(text(owner), text(name), text("int" if owner == "PcDesc" else "address"), 8 * place)
              for owner, names in CLASSES.items() for place, name in enumerate(names.split())
              if name != "-" and (name != "_immutable_data" or major >= 23)]
    fields += [(text(owner), text(name), 0, put(value)) for (owner, name), value in variables.items()]
    types = [text("HeapBlock"), 8, text("PcDesc"), 16, text("ConstantPool"), 8, 0]
    code = heap + 168
    memory.bytes[:15 * 8] = struct.pack(
        "<15Q", put(*(word for field in fields for word in field), 0), 32, 0, 8, 16, 24, 24, put(*types), 16, 0, 8,
        code + 15, code + 9 | LEAF, code + 256 | LEAF, method | METHOD)
    return bytes(memory.bytes)
