import numpy as np

from poreloop.records import Block


def join(blocks):
    """One block of many, which must follow each other and hold their own marks in order."""
    position = blocks[0].start
    for block in blocks:
        assert block.start == position and len(block.raw) == len(block.pa)
        samples = [mark.sample for mark in block.marks]
        assert samples == sorted(samples) and all(position <= sample < position + len(block.pa) for sample in samples)
        position += len(block.pa)
    raw, pa = np.concatenate([block.raw for block in blocks]), np.concatenate([block.pa for block in blocks])
    return Block(blocks[0].start, raw, pa, [mark for block in blocks for mark in block.marks])


def read_for(rig, duration_s, block_s=0.005):
    """This much signal, and first all of the backlog."""
    rate_hz = rig.source.rate_hz
    stop = rig.acquired + round(duration_s * rate_hz)
    blocks = [rig.read(1)]
    while (position := blocks[-1].start + len(blocks[-1].pa)) < stop and not rig.ended:
        blocks.append(rig.read(min(stop - position, round(block_s * rate_hz))))
    return join(blocks)


def of_kind(kind, block):
    return [mark for mark in block.marks if isinstance(mark, kind)]


def level_pa(block, start, stop):
    return float(np.median(block.pa[start - block.start : stop - block.start]))
