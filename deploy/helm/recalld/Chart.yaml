apiVersion: v2
name: recalld
description: Live accuracy, precision, recall and F1 of production classifiers
type: application
version: 0.1.0
appVersion: "0.1.0"
