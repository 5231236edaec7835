package adaptertest

var dayTwoCases []testCase

var nodeCases []testCase
