package redisstore

// AgePolicy makes it seem that the policy was read long ago.
func (s *Store) AgePolicy() { s.policy.Store(&policy{refusal: s.policy.Load().refusal}) }
