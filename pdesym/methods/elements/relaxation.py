class ElementRelaxation:
    @classmethod
    def of(cls, context, solution):
        return None
