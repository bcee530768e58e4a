harness_folder(engine USES recipe crash search env trial store)
