"""An amplifier on a National Instruments card, through NI-DAQmx."""
