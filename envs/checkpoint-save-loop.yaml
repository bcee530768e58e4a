# Spring 2022. tensorstore's wheels of that time use numpy 1's ABI but declare no cap.
python: "3.9"
as_of: 2022-06-01
pip: [tensorstore, numpy<2]
lock: checkpoint-save-loop.lock
