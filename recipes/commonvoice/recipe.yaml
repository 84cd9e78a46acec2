corpus:
  name: commonvoice
