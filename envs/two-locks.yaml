# Mid 2022. h5py of that time declares no cap but breaks on newer numpy.
python: "3.9"
as_of: 2022-06-01
pip: [h5py, numpy<1.24]
