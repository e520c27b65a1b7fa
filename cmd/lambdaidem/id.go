package main

type idCommand struct {
	Of keyFlags `embed:""`
}

func (c *idCommand) Help() string {
	return `The guard logs a record's ID and never its key. Example:

	lambdaidem id --guard take-stock --key order-17`
}

func (c *idCommand) Run(a *app) error {
	id, err := c.Of.id()
	if err != nil {
		return err
	}
	return a.print(map[string]string{"id": id}, [][]string{{id}})
}
