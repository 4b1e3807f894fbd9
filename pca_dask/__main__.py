from pca_dask.cli import main

main()
