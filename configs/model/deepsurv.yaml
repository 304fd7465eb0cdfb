# A Cox network on the concatenated views.
name: deepsurv
