"""Small files in other programs' formats, written from their published layouts."""

import struct

import numpy as np

GAP_FREE, EPISODIC, VARIABLE = 3, 5, 1


def pore(samples=20_000, open_pa=120.0, seed=0):
    """A noisy open pore with a blockade of 200 samples in every 2,000."""
    blocked = np.arange(samples) % 2000 >= 1800
    noise = np.random.default_rng(seed).normal(0, 0.02, samples)
    return (open_pa * (np.where(blocked, 0.3, 1.0) + noise)).astype(np.float32)


def abf1(path, stored, *, rate_hz=50_000, units=("pA",), names=(), steps=None, offsets=None, mode=GAP_FREE,
         sweeps=(), sweep_starts=None, holding=0.0, epochs=(), tags=(), version=1.83, patches=()):  # fmt: skip
    """An ABF 1 file. `stored` has a column for each channel; `sweeps` are lengths; an epoch is (kind, mV, samples)."""
    stored = np.asarray(stored).reshape(len(stored), -1)
    channels = stored.shape[1]
    head = bytearray(6144 if version >= 1.6 else 2048)
    data = stored.astype("<f4" if stored.dtype.kind == "f" else "<i2").tobytes()
    starts = np.cumsum([0, *sweeps])[:-1] if sweep_starts is None else sweep_starts
    synch = b"".join(struct.pack("<2i", a * channels, n * channels) for a, n in zip(starts, sweeps, strict=True))
    tag_table = b"".join(struct.pack("<i56s2h", at * channels, text.encode(), 1, 0) for at, text in tags)
    if synch or tags:
        data += bytes(-len(data) % 512)
        synch += bytes(-len(synch) % 512)

    def put(offset, layout, *values):
        struct.pack_into(f"<{layout}", head, offset, *values)

    put(0, "4sfhihii", b"ABF ", version, mode, stored.size, 0, len(sweeps), 20240131)
    put(40, "3i", len(head) // 512, (len(head) + len(data) + len(synch)) // 512, len(tags))
    put(92, "2ih", (len(head) + len(data)) // 512, len(sweeps), stored.dtype.kind == "f")
    put(120, "hf", channels, 1e6 / rate_hz / channels)
    put(138, "i", sweeps[0] * channels if sweeps else 512)
    put(244, "2f2i", 10, 10, 32768, 32768)
    put(378, "16h", *range(16))
    put(410, "16h", *range(channels), *[-1] * (16 - channels))
    for channel, unit in enumerate(units):
        put(442 + 10 * channel, "10s", (names[channel] if names else f"IN {channel}").ljust(10).encode())
        put(602 + 8 * channel, "8s", unit.ljust(8).encode("cp1252"))
        put(730 + 4 * channel, "f", 1)
        put(922 + 4 * channel, "f", 10 / 32768 / (steps[channel] if steps else 0.125))
        put(986 + 4 * channel, "f", offsets[channel] if offsets else 0)
        put(1050 + 4 * channel, "f", 1)
    put(1306, "10s", b"Cmd 0     ")
    put(1346, "8s", b"mV      ")
    put(1394, "f", holding)
    if epochs:
        put(2296, "h2xh", 1, 1)
    for number, (kind, mv, samples) in enumerate(epochs):
        put(2308 + 2 * number, "h", kind)
        put(2348 + 4 * number, "f", mv)
        put(2508 + 4 * number, "i", samples)
    for patch in patches:
        put(*patch)
    path.write_bytes(head + data + synch + tag_table)
    return path


def elements(folder, parts, *, current_range="200 nA", active="1", name="pore"):
    """An Elements header and its .dat files; `parts` maps a part's number to its rows."""
    header = folder / f"{name}.edh"
    header.write_bytes(
        "EDH Version: 2.0\r\n\r\nElements e4\r\nChannels: 4\r\n\r\nAmplifier Setup\r\n"
        f"Range: {current_range}\r\nSampling frequency (SR): 20 kHz\r\nFinal Bandwidth: SR/10\r\n\r\n"
        f"Active channels: {active}\r\n".encode("cp1252")
    )
    for number, rows in parts.items():
        np.asarray(rows, "<f4").tofile(folder / f"{name}_{number:03}.dat")
    return header


def voltages(recording):
    return [(mark.sample, mark.mv) for mark in recording.marks if hasattr(mark, "mv")]


def gaps(recording):
    return [(mark.sample, mark.lost) for mark in recording.marks if hasattr(mark, "lost")]


def fast5(path, counts, bias_counts=None, switches=(), **storage):
    """A bulk FAST5 of a quarter pA a count. `switches` are the first channel's (sample, state of the multiplexer)."""
    import h5py

    with h5py.File(path, "w") as file:
        for number, signal in enumerate(counts, 1):
            group = file.create_group(f"Raw/Channel_{number}")
            group.create_dataset("Signal", data=np.asarray(signal, "i2"), **storage)
            group.create_group("Meta").attrs.update(digitisation=8192.0, range=2048.0, offset=4.0, sample_rate=4000.0)
        if bias_counts is not None:
            file["Device/MetaData"] = np.asarray(bias_counts).astype([("bias_voltage", "i2")])
        codes = {"common_voltage_1": 1, "common_voltage_2": 2, "unblock_voltage_1": 6}
        columns = [("approx_raw_index", "u8"), ("well_id", h5py.enum_dtype(codes, basetype="i4"))]
        file["MultiplexData/Channel_1/Multiplex"] = np.array([(at, codes[state]) for at, state in switches], columns)
    return path


def heka(path, series, *, block=0, wide=False):
    """A PatchMaster bundle. A series is (rate, sweeps), and a sweep lists its traces as (label, unit, step, counts)."""
    number, extra = ("q", 8) if wide else ("i", 0)
    data, tree = bytearray(352), bytearray(b"eerT" + struct.pack("<6i", 5, 8, 8, 40, 64, 528))
    tree += bytes(8) + struct.pack("<i", 1) + bytes(8) + struct.pack("<i", len(series))
    for rate_hz, sweeps in series:
        tree += struct.pack("<4x36si", b"hold", len(sweeps))
        for traces in sweeps:
            tree += struct.pack("<48xd8xi", len(tree), len(traces))
            stored = np.array([counts for *_, counts in traces], "<i2")
            size = 2 * (block or stored.shape[1])
            for place, (label, unit, step, counts) in enumerate(traces):
                record = bytearray(528)
                struct.pack_into(f"<4x32s4x2{number}", record, 0, label.encode(), len(data) + place * size, len(counts))
                struct.pack_into("<H6xd16x8sd", record, 64 + extra, 1, step, unit.encode(), 1 / rate_hz)
                struct.pack_into(f"<2{number}", record, 292 + extra, 2 * block, 2 * block * len(traces))
                tree += record + struct.pack("<i", 0)
            data += stored.reshape(len(traces), -1, size // 2).transpose(1, 0, 2).tobytes()
    struct.pack_into("<8s44x?3xi", data, 0, b"DAT2", True, 2000 if wide else 1000)
    struct.pack_into(f"<2{number}8s", data, 64, len(data), len(tree), b".pul")
    path.write_bytes(data + tree)
    return path


def wcp(path, records, *, ranges_v=None, date="31/01/2024 10:00:00", order=(0, 1)):
    """A WinWCP file of a current at 0.125 pA a count and a voltage at 0.01 mV, at 10 kHz, for a range of 10 V."""
    fields = {"VER": 9, "RTIME": date, "NC": 2, "NR": len(records), "NBH": 1024, "NBA": 2, "ADCMAX": 32767}
    fields |= {"NBD": len(records[0]) * 4 // 512, "YN0": "Im", "YU0": "pA", "YN1": "Vm", "YU1": "mV"}
    fields |= {"YG0": 10 / 32767 / 0.125, "YG1": 10 / 32767 / 0.01, "YO0": order[0], "YO1": order[1]}
    content = "".join(f"{key}={value}\r\n" for key, value in fields.items()).encode().ljust(1024, b"\0")
    for rows, range_v in zip(records, ranges_v or [10] * len(records), strict=True):
        content += struct.pack("<8s4s5f", b"ACCEPTED", b"TEST", 0, 0, 1e-4, range_v, 10).ljust(1024, b"\0")
        content += np.asarray(rows, "<i2")[:, order].tobytes()
    path.write_bytes(content)
    return path
