"""Signal processing and statistics that know nothing of pores: filters, spectra, histograms, survival curves."""
