python: "3.8"
as_of: 2021-02-01
pip: [pandas, numpy==1.19.5]
