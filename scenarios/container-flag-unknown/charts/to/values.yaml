image:
  tag: 3.6.12
