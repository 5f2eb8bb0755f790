"""NI-DAQmx's errors in plain words."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager

from nidaqmx import errors
from nidaqmx.error_codes import DAQmxErrors as Code
from nidaqmx.error_codes import DAQmxWarnings

from poreloop.drivers.rig import RigFault

OVERFLOWS = {
    Code.SAMPLES_NO_LONGER_AVAILABLE,
    Code.INPUT_FIFO_OVERFLOW,
    Code.INPUT_FIFO_OVERFLOW_2,
    Code.INPUT_FIFO_OVERFLOW_3,
    Code.ACQ_STOPPED_DRIVER_CANT_XFER_DATA_FAST_ENOUGH,
    Code.ACQ_STOPPED_TO_PREVENT_INTERMEDIATE_BUFFER_OVERFLOW,
    Code.ACQ_STOPPED_TO_PREVENT_INPUT_BUFFER_OVERWRITE,
}
UNDERFLOWS = {
    Code.GEN_STOPPED_TO_PREVENT_REGEN_OF_OLD_SAMPLES,
    Code.OUTPUT_FIFO_UNDERFLOW,
    Code.OUTPUT_FIFO_UNDERFLOW_2,
    Code.DAC_UNDERFLOW,
}
_GONE = {
    Code.RUNTIME_ABORTED_ROUTING,
    Code.RUNTIME_ABORTING_ROUTING,
    Code.DEV_CANNOT_BE_ACCESSED,
    Code.DEVICE_REMOVED,
    Code.PAL_TRANSFER_ABORTED,
}
_RATE_WARNINGS = (DAQmxWarnings.RATE_VIOLATES_SETTLING_TIME, DAQmxWarnings.RATE_VIOLATES_MAX_ADC_RATE)
_TOO_FAST = {Code.SAMP_RATE_TOO_HIGH, Code.SAMPLE_RATE_NUM_CHANS_CONVERT_PERIOD_COMBO, *_RATE_WARNINGS}


def fault(error: Exception, device: str) -> RigFault:
    if isinstance(error, errors.DaqNotFoundError):
        return RigFault("The NI-DAQmx driver is not installed. Get it from NI, or run `nidaqmx installdriver`.")
    if isinstance(error, errors.DaqNotSupportedError):
        return RigFault("NI-DAQmx does not exist for this operating system. A card needs Windows or Linux.")
    code = getattr(error, "error_code", None)
    if code in _GONE:
        return RigFault(
            f"The card {device} was unplugged or reset (NI-DAQmx error {code}), so its output voltage is unknown. "
            "Switch off the amplifier's external command, replug the card, and start again."
        )
    if code == Code.PAL_RESOURCE_RESERVED:
        return RigFault(f"The card {device} is reserved by another program. Close that (NI MAX, LabVIEW, ...) first.")
    said = " ".join(str(error).split())
    if code in _TOO_FAST:
        return RigFault(f"rate_hz is too high for the card {device}. NI-DAQmx says: {said}")
    return RigFault(f"The card {device} failed. NI-DAQmx says: {said}")


@contextmanager
def explained(device: str) -> Iterator[None]:
    """Turn whatever NI-DAQmx raises into a `RigFault`."""
    try:
        yield
    except (errors.Error, errors.DaqWarning) as error:
        raise fault(error, device) from error


@contextmanager
def strict_about_rate() -> Iterator[None]:
    """NI-DAQmx only warns of a rate at which the converter gives wrong values. Raise that instead."""
    with warnings.catch_warnings():
        for warning in _RATE_WARNINGS:
            warnings.filterwarnings("error", rf"\s*Warning {warning.value}\b", errors.DaqWarning)
        yield
