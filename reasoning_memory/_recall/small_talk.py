"""Words that say nothing of what is wanted: grammar, assent and politeness.

They stand apart from `subjects` for a coding agent's hook, which has no time to compile that module's patterns.
"""

SMALL_TALK = """
    a an the i me my mine we us our you your it its that this these those them they he she his her one ones
    is are was were be been am m s re ll d ve t do does did don have has had can could would will should may might
    to of in on at for with by from as and or but if so then than not no nope yes yeah yep yup ok okay sure fine
    good great perfect right correct exactly please thanks thank go ahead proceed continue confirm confirmed just
    sounds looks works let lets try again all both first second last here there now hi hello hey oh well sorry
    what how about also too like want need think know hey really actually unfortunately certainly course still
    moment remember recall handy help assist using
    ja nein bitte danke gerne genau gut weiter mach machen sie das ist mein meine nummer lautet
    ich möchte würde kannst können du mir mich ein eine einen der den dem und
    oui non merci accord vas y allez continuez mon ma est le numéro c ça vous plaît il
    je veux voudrais pouvez un une la de
    sí vale gracias por favor adelante claro mi es el número sim não obrigado obrigada pode meu é grazie vai
    quiero quisiera necesito puedes una quero gostaria vorrei voglio
    да нет хорошо спасибо пожалуйста давай давайте продолжай продолжайте мой номер это
    я мне мою мои хочу хотел хотела бы нужно можете на в и نعم لا شكرا حسنا تابع أريد أود من فضلك أرجو
"""
