largestSize: 10
