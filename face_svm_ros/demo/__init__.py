"""`face-svm demo`."""
