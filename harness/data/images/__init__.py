"""This package loads image sets: the built-in ones, and users' folders and .npz files.

`datasets.load_dataset` gives the three splits that a search trains on. `image_sets.load_pool` gives the
images that proxy batches are drawn from. `inputs` prepares images for a trained model, and `labelled` loads
those on which it is tested.

A user's folder is read in steps. `inventory` finds its files. `layout` reads the names of its subfolders, and
`image_tables` its tables. `listing` settles each image's class and split from both. `name_groups`, `copies`
and `groups` find the images that must stay in one split, and `folders` loads the pixels.
"""
