"""The lab of `make test-node`: real kubelets and containers, and PVs that hold files. See CONTRIBUTING.md."""
