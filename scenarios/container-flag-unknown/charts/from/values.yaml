image:
  tag: 2.11.2
