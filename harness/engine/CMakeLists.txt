harness_folder(engine USES crash search store plan)
