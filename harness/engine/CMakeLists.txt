# The stages are a library of their own, so including the store, the installer or an executor there fails to compile.
harness_folder(stages FOLDERS history stages USES crash search)
harness_folder(engine USES workflow store plan)
