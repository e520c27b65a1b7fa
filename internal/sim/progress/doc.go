// Package progress is a simulation of bad days, written as a test. Package sim shows that nothing
// is acknowledged falsely; this one shows that good messages get through.
//
// The real guard and SQS adapter run on virtual time, between a queue that gives up on a message
// after five receives and a table that has a capacity.
package progress
