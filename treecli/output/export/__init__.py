"""Models as SQL, ONNX and JSON, written from one `Formula` whatever their family."""
