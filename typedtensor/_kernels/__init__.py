"""What a back end must do (`traits`), what it works on (`buffer`), and the formulas that it renders."""
