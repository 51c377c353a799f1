"""The reference job: a classifier of matter power spectra, trained in any of four frameworks.

A data folder has `train/<class>/<id>.txt` with the same ids in every class, error curves as factors
near 1 in `curves/`, and the reference spectrum in `planck_ee2.txt`. Each file has a column of
rising k, the same in all of them, and then four redshifts.

Each trainer reads `training.repeat()`, so one position covers all epochs, and saves it in one file
with the weights. The position is the iterator's state, which is refused if a spectrum has changed.
The Keras trainer has only a count of steps, which cannot notice that. An optimizer with a state,
such as Adam, would have to go in the same file.
"""
