def of_kind(kind, block):
    return [mark for mark in block.marks if isinstance(mark, kind)]
