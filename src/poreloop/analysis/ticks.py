"""The ticks of a logarithmic axis as plain text, for reports and the monitor."""

_RAISED = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")


def power_of_ten(value: float) -> str:
    if 0.009 < value < 9999:
        return f"{value:,g}"
    digit, power = f"{value:.0e}".split("e")
    return f"{'' if digit == '1' else digit + '×'}10{str(int(power)).translate(_RAISED)}"
